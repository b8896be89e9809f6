"""What a bundle needs when it is loaded: the backend, patches and CUDA graph replay."""
