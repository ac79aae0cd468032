cargo install --locked --no-track --path /in/code --target-dir /build --root /out
