"""detserve: determinants over HTTP."""
