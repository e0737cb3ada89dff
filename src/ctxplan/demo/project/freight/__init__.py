"""Prices parcels and bills customers for them."""
