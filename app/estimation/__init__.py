"""From a request and a matrix to an estimate and its interval."""
