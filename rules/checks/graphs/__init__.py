"""Operations, and the inputs and outputs that join graphs."""
