"""The name and limits of the built-in extraction model, shared by the launcher and by extraction."""

# Extraction selects its prompt by this name and stores it with each cursor, so changing it causes every
# conversation to be extracted again.
BUILTIN_MODEL_NAME = "msgbrowse-extractor-1"
BUILTIN_SLOT_COUNT = 8  # concurrent requests
BUILTIN_CONTEXT_TOKENS = 1024  # per request, for the prompt and the reply together
MULTILINGUAL_MODEL_NAME = "HuggingFaceTB/SmolLM3-3B"  # the default for an archive that is not in English
