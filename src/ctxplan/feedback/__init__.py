"""Feedback: what really happened, for the trace, the ledger and the next plan."""
