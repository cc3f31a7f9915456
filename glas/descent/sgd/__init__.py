"""The parts that the algorithms of `glas.descent.stochastic` are written with."""
