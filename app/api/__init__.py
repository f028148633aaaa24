"""Routes, problems and access: the only code that knows HTTP."""
