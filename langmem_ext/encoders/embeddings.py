"""An `Encoder` as a LangChain `Embeddings`."""

from langchain_core.embeddings import Embeddings

from langmem_ext.encoders.encoder import Encoder, to_matrix
from langmem_ext.support.inputs import clean


class EncoderEmbeddings(Embeddings):
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        encoded = self._encoder.passages([clean(text) for text in texts])
        return [to_matrix([item.vector])[0].tolist() for item in encoded]

    def embed_query(self, text: str) -> list[float]:
        return list(self._encoder.query(clean(text)).vector.tolist())
