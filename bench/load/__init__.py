"""The proxy under load: `python -m bench.load [streams] [large] [memory] [history]`. Linux only."""
