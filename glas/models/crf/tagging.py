"""Tagging schemes such as BIO and BIOES: which labels may follow which, and the entities they spell."""

import re
from collections.abc import Sequence

import numpy as np

_TAG = re.compile(r"(?P<role>[BIMELSU])(?:[-_](?P<entity>.+))?|O")
_SAME_ROLE = {"M": "I", "L": "E", "U": "S"}


class Scheme:
    """The labels' roles (Begin, Inside, End, Single, Outside) and kinds of entity.

    Both arrays have one more entry than there are labels: the edge of a sentence, which acts as `O`.
    Labels that follow no scheme, such as parts of speech, each stand for an entity of one token.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        tags = [tag for label in labels if (tag := _TAG.fullmatch(label))]
        if len(tags) == len(labels):
            roles = [_SAME_ROLE.get(tag["role"], tag["role"] or "O") for tag in tags]
            entities = [tag["entity"] or "" for tag in tags]
        else:
            roles, entities = ["O" if label == "O" else "S" for label in labels], list(labels)
        self.edge = len(labels)
        self.roles = np.array([*roles, "O"])
        self.entity_names, self.entities = np.unique([*entities, ""], return_inverse=True)
        leaves_open, carries_on = np.isin(self.roles, ["B", "I"]), np.isin(self.roles, ["I", "E"])
        self.continues = np.outer(leaves_open, carries_on) & np.equal.outer(self.entities, self.entities)
        self._must_continue = carries_on[None, :] | (leaves_open[:, None] & ("E" in roles))

    def allowed(self, seen: np.ndarray) -> np.ndarray:
        """[from, to]: the transitions that keep to the scheme, or that the training data shows."""
        return seen | self.continues | ~self._must_continue

    def spans(self, labels: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last token of each entity, by the rules of the CoNLL scorer."""
        joined = np.zeros(len(labels) + 1, bool)
        joined[1:-1] = self.continues[labels[:-1], labels[1:]]
        joined[offsets] = False
        inside = (self.roles != "O")[labels]
        return np.flatnonzero(inside & ~joined[:-1]), np.flatnonzero(inside & ~joined[1:])

    def entity_counts(self, truth: np.ndarray, predicted: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """For each kind of entity, how many are [correct, predicted, true]."""
        true_first, true_last = self.spans(truth, offsets)
        first, last = self.spans(predicted, offsets)
        true_last_at = np.full(len(truth), -1)
        true_last_at[true_first] = true_last
        kinds = self.entities[predicted[first]]
        correct = (true_last_at[first] == last) & (self.entities[truth[first]] == kinds)
        groups = (kinds[correct], kinds, self.entities[truth[true_first]])
        return np.stack([np.bincount(group, minlength=len(self.entity_names)) for group in groups])
