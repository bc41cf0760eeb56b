"""Where next? The many-to-many recurrent model, its training and its evaluation."""
