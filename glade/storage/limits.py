"""The largest input that is accepted. Anything larger is refused before memory is spent on it."""

MAX_COLUMNS = 10_000
MAX_FEATURE_INDEX = 2**31 - 2
MAX_DISTINCT_TEXTS = 2**31 - 1
MAX_CSV_LINE_BYTES = 2 << 20
MAX_LINE_BYTES = 64 << 20  # LIBSVM lines and CoNLL sentences
