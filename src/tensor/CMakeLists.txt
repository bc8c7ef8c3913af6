# Data types, tensors and their codecs.
