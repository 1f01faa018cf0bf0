"""Skew history per cluster and namespace, read from a resettle store by Spark.

    spark-submit skew_history.py STORE OUT

It writes the rows of `resettle query STORE --recipe skew-history` to OUT, as Parquet, and needs
Spark 3.4 or later but not resettle. For a store in S3, give s3a://BUCKET/PREFIX.
"""

import sys

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

WRITE = ["cluster", "taken_at", "file_name"]


def read_files(spark: SparkSession, store: str, table: str) -> DataFrame:
    """Every file of a table, committed or not."""
    return spark.read.parquet(f"{store}/{table}").select("*", "_metadata.file_name")


def read_table(spark: SparkSession, store: str, table: str) -> DataFrame:
    """A file counts if it is named like the latest commit of its cluster and time."""
    commits = (
        read_files(spark, store, "snapshot")
        .groupBy("cluster", "taken_at")
        .agg(F.max("file_name").alias("file_name"))
    )
    return (
        read_files(spark, store, table)
        .join(commits, WRITE, "left_semi")
        .drop("file_name")
        .withColumn("taken_at", F.to_timestamp("taken_at"))
    )


def skew_history(spark: SparkSession, store: str) -> DataFrame:
    return (
        read_table(spark, store, "spread_skew")
        .groupBy("cluster", "namespace", "taken_at")
        .agg(
            F.max("skew").alias("worst_skew"),
            F.sum(F.col("is_violated").cast("long")).alias("violated_constraints"),
        )
        .orderBy("cluster", "namespace", "taken_at")
    )


def main(store: str, out: str) -> None:
    spark = (
        SparkSession.builder.appName("resettle-skew-history")
        # Or a cluster named 007 would become the number 7.
        .config("spark.sql.sources.partitionColumnTypeInference.enabled", "false")
        .config("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        .getOrCreate()
    )
    try:
        skew_history(spark, store.rstrip("/")).write.parquet(out)
    finally:
        spark.stop()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
