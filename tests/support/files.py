import scipy.sparse as sp

from app.settings import Settings
from app.storage.store import MatrixStore


def read_back(server, content, name=None, **options):
    """Upload a file, and return the array that the server kept."""
    store = MatrixStore(Settings(data_dir=server.data_dir), "local")
    entries = store.load(server.upload(content, **options)["id"], name).as_matrix()
    return entries.toarray() if sp.issparse(entries) else entries
