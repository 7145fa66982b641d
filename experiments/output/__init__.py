"""How results reach people and programs: files, tables, figures and the terminal."""
