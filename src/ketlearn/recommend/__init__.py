"""Recommendations from ratings: Kerenidis and Prakash's algorithm, Tang's, and classical baselines."""

from ketlearn.recommend import quantum
from ketlearn.recommend.evaluation import Evaluation, Score, evaluate, split
from ketlearn.recommend.fitting import fit, load
from ketlearn.recommend.lowrank import sketch_svd
from ketlearn.recommend.model import Model
from ketlearn.recommend.ratings import Ratings
from ketlearn.recommend.reading import read_ratings, read_titles
from ketlearn.recommend.results import Rankings, Recommendations
from ketlearn.recommend.tang import Sketch, modfkv
from ketlearn.recommend.tree import SampleTree, subsample

__all__ = [
    "Evaluation",
    "Model",
    "Rankings",
    "Ratings",
    "Recommendations",
    "SampleTree",
    "Score",
    "Sketch",
    "evaluate",
    "fit",
    "load",
    "modfkv",
    "quantum",
    "read_ratings",
    "read_titles",
    "sketch_svd",
    "split",
    "subsample",
]
