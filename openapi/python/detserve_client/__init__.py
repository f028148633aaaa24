"""A client for detserve. `easy` is written by hand; the rest is generated from the schema."""

from detserve_client.client import AuthenticatedClient, Client
from detserve_client.easy import AsyncDetserve, Detserve, DetserveError, determinant

__all__ = ["AsyncDetserve", "AuthenticatedClient", "Client", "Detserve", "DetserveError", "determinant"]
