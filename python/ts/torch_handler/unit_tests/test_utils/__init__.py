"""A stand-in context, and ways to fill a model's folder."""
