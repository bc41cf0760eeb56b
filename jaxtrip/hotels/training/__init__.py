"""What the methods train with: resumable epochs, sparse Adagrad, samplers and skip-gram."""
