"""Changes of variable, of known determinant, that gather a spectrum near 1. That cuts both depth and variance."""
