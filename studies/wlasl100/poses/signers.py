"""Divide the signers by how many clips they gave, as WLASL records no demographics."""

import polars as pl

FEW = 20

if __name__ == "__main__":
    counts = pl.read_parquet("data/official.parquet")["signer_id"].value_counts().sort("signer_id")
    kind = pl.when(pl.col("count") < FEW).then(pl.lit("occasional")).otherwise(pl.lit("regular"))
    counts.select("signer_id", contributor=kind).write_csv("data/signers.csv")
