"""File output, parameter validation and name suggestions, which every layer may use."""
