mode: mlflow
uri: null         # MLFLOW_TRACKING_URI, or else mlflow.db in the working directory
experiment: null  # the name of the exp file
