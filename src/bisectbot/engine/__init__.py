"""The loop that joins the search, a runner and the store; the checks around it; and its result."""
