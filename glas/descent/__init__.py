"""Gradient descent as a GLA. Each algorithm of the slides is one function:

    Batch gradient descent    batch.plain_bgd
    Speculative BGD           batch.speculative_bgd
    Approximate BGD           race.approximate_bgd
    Stop Loss, Stop Gradient  stopping.stop_loss, stopping.stop_gradient
    The stochastic methods    stochastic

`strategy` says how the default method departs from them.
"""
