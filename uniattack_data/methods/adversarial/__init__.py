"""Methods that perturb the face to fool a model."""
