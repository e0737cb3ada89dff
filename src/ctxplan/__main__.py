"""`python -m ctxplan`."""

from ctxplan.cli import main

main()
