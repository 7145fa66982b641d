"""One governed wrapper for each API: a Gymnasium Env, a VectorEnv and an SB3 VecEnv."""
