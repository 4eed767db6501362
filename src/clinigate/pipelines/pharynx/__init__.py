"""The pharynx study: a screened multi-image classifier, and its saliency by organ."""
