"""Uploading, waiting, retrying and cancelling, with nothing but httpx.

The `detserve` command uses this folder too, through the link `app/cli/wire`, so its imports are relative.
"""
