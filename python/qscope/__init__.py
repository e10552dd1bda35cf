"""The adapters through which qscope runs models in other runtimes."""
