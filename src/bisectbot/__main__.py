"""`python -m bisectbot`."""

from .cli.app import main

main()
