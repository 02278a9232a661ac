-- include: transcribe_columns
       CASE WHEN $timestamps = 'words' THEN t.words END AS words,
       t.model AS model
FROM heard
