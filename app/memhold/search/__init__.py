"""Operations that find notes."""
