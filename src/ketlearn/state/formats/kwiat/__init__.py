"""The files of the Kwiat group's Quantum-Tomography. Its text files are Python, but are never executed."""

from ketlearn.state.formats.kwiat.document import is_document, read_document
from ketlearn.state.formats.kwiat.matrix import MatrixLayout, is_script, read_script

__all__ = ["MatrixLayout", "is_document", "is_script", "read_document", "read_script"]
