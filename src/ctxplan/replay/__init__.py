"""Replay: transcripts that a user already has, run through the engine offline."""
