"""1x1 convolutions on channels-first tensors, which are matrix products as they lie."""
