"""A GLA whose state is a Python object, with its own merge: the commonest words in a text column."""

from collections import Counter

import numpy as np

import glade
import glade.testing


class CommonWords(glade.GLA):
    def inputs(self):
        return {"text": "text"}

    def init(self):
        return {"words": Counter()}

    def accumulate(self, state, chunk):
        state.words.update(word for text in chunk.text if text for word in text.split())

    def merge(self, state, other):
        state.words.update(other.words)

    def terminate(self, state):
        return dict(state.words.most_common(2))


notes = {
    "text": np.random.default_rng(0).choice(["late again", "on time", "late and cold", "again late"], 9000)
}
glade.testing.check_gla(CommonWords(), notes)
print(glade.run(CommonWords(), notes).value)
