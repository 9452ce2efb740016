from fairpriv_jax.cli import main

main()
