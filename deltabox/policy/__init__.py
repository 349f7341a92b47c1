"""What a session may do: the defaults, the files and flags that extend them, and their effects."""
