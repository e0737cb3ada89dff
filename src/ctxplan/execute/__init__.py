"""Execute: turn a layout into bytes, and answer the model's restore calls."""
