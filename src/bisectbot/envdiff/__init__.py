"""One commit under two set-ups: which of their differences causes the failure."""
