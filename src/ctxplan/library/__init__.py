"""The library: a catalog of sources in front of the engine, and the SDKs' way into it."""
