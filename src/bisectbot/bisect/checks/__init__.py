"""What is done with a suspected commit: checks that try to clear it, and the packages and pins that it moves."""
