"""Messages that scripts/generate.py makes from proto/."""
