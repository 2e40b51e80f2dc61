database: ""   # the address of the database
bucket: ""     # the name of the bucket for results
