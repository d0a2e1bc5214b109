"""Terminal output, formatted tables and figures. `results` is imported for annotations only."""
