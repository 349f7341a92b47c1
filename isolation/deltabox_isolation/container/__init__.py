"""The sandbox that is a container, run by podman, docker or Apple's `container`."""
