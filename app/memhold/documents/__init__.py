"""Operations on notes: store, read, list, edit, delete, history and links."""
