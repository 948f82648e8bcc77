from .hierarchical import Hierarchical as Hierarchical
from .kmeans import KMeans as KMeans
from .pca import PCA as PCA
from .text_features import TextFeatures as TextFeatures
