"""Made-up histories with the troubles of real ones, and with known answers."""
